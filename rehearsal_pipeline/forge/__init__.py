"""Branches and pull requests, on GitHub and Gitea."""
