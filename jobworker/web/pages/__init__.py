"""The routes for people."""

from jobworker.web.pages import (
    assets,
    audit,
    bulk,
    holdups,
    jobs,
    log,
    login,
    overview,
    report,
    schedules,
    workflows,
)
from jobworker.web.pages.login import problem_page

__all__ = ["ROUTERS", "problem_page"]

ROUTERS = tuple(
    part.router
    for part in (overview, holdups, jobs, bulk, log, workflows, schedules, report, audit, login, assets)
)
