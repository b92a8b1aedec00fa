"""Operations, one family a file. Importing a family installs its methods on `Tensor`."""
