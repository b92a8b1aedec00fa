class Settings:
    allow_tf32: bool

cuda_matmul_settings: Settings
