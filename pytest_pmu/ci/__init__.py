"""What `pytest-pmu ci` needs of GitHub Actions and GitLab CI. It uses only the standard library."""
