"""Sessions, comparisons and histories as text, Markdown, HTML and JSON."""

FORMS = {".json": "json", ".md": "markdown", ".html": "html"}
"""The form of report that a file's suffix implies."""
