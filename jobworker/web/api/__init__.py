"""The routes for programs."""

from jobworker.web.api import audit, bulk, document, fleet, jobs, workflows

ROUTERS = (
    jobs.router,
    bulk.router,
    workflows.router,
    fleet.router,
    audit.router,
    fleet.outside,
    document.router,
)
