"""A git repository in a scratch project, unaffected by the user's own settings."""

import os


class Repository:
    def __init__(self, project):
        self._project = project
        project.env.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        self.git("init", "-b", "main")
        self.git("config", "user.name", "test")
        self.git("config", "user.email", "test@example.invalid")

    def git(self, *arguments):
        return self._project.run("git", *arguments).expect(0).out.strip()

    def commit(self, subject):
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")
