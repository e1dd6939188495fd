"""The routes for programs."""

from jobworker.web.api import audit, document, fleet, jobs, workflows

ROUTERS = (jobs.router, workflows.router, fleet.router, audit.router, fleet.outside, document.router)
