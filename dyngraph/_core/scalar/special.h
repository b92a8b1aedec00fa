// Every scalar function that a row of the pointwise table may call.
#pragma once
#include "bessel.h"
#include "functions.h"
#include "gamma.h"
#include "polynomials.h"
