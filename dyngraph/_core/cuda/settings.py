"""What a program may choose about the CUDA back end, for all devices and threads."""


class Settings:
    __slots__ = ("allow_tf32",)

    def __init__(self) -> None:
        self.allow_tf32 = False  # float32 factors may be rounded to 10 bits of mantissa


cuda_matmul_settings, cuda_convolution_settings = Settings(), Settings()
