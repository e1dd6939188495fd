"""The addresses of the web console's pages, and which of a service's links are safe to show as links."""

from urllib.parse import quote


def job_path(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"


def workflow_path(workflow_id: str) -> str:
    return f"/workflows/{quote(workflow_id, safe='')}"


def job_page(web_url: str | None, job_id: str) -> str | None:
    """The job's page. `None` if the config has no `web_url`."""
    return web_url.rstrip("/") + job_path(job_id) if web_url else None


def workflow_page(web_url: str | None, workflow_id: str) -> str | None:
    return web_url.rstrip("/") + workflow_path(workflow_id) if web_url else None


def is_web_address(url: str | None) -> bool:
    """A service chooses a run's link. "javascript:" would run code in a page, and "!channel" alert Slack."""
    return (url or "").lower().startswith(("https://", "http://"))
