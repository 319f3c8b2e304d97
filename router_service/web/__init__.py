"""The HTTP edge: the API in JSON, the dashboard and metrics. It is imported only when `http` is set."""
