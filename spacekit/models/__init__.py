"""Language models, through pydantic-ai. Only `chat`, `learn` and `compact` use one."""
