from tests.labels.logs import demo  # noqa: F401
