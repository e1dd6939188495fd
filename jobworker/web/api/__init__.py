"""The routes for programs."""

from jobworker.web.api import audit, bulk, document, fleet, jobs, schedules, workflows

ROUTERS = (
    jobs.router,
    bulk.router,
    workflows.router,
    schedules.router,
    fleet.router,
    audit.router,
    fleet.outside,
    document.router,
)
