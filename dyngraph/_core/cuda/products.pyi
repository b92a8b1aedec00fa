class Settings:
    allow_tf32: bool

settings: Settings
