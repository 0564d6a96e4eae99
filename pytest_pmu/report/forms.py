"""The form of report that a file's suffix implies."""

FORMS = {".json": "json", ".md": "markdown", ".html": "html"}
