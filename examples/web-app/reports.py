"""A web application that starts a report on request, and hears by webhook how it ended."""

import os
from typing import Any

from celery import Celery
from flask import Flask, abort, request
from redis import Redis
from standardwebhooks import Webhook, WebhookVerificationError

import jobworker

REDIS_URL = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379/0")
REPORT_JOB_ID = int(os.environ.get("REPORT_JOB_ID", "42"))

celery = Celery("reports", broker=REDIS_URL)
jobworker.mount(celery)

app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 1024 * 1024
jobs = jobworker.Client()
webhook = Webhook(os.environ["REPORTS_WEBHOOK_SECRET"])
endings = Redis.from_url(REDIS_URL, decode_responses=True)  # stands for the application's database


@app.post("/reports/<day>")
def start_report(day: str) -> Any:
    spec = {"job_id": REPORT_JOB_ID, "job_parameters": {"day": day}}
    # With a key, a second click finds the first click's job.
    job = jobs.submit("etl", spec, key=day, name="Daily report")
    return {"job": job.id}, 202


@app.get("/reports/<day>")
def show_report(day: str) -> Any:
    return {"state": endings.hget("reports", day) or abort(404)}


@app.post("/hooks/jobs")
def hear_of_jobs() -> Any:
    try:
        events = webhook.verify(request.get_data(), dict(request.headers))
    except (WebhookVerificationError, ValueError):
        abort(401)
    # An event may come twice, so what is done with it must bear repeating.
    for job in (event["data"] for event in events):
        if job["name"] == "Daily report":
            endings.hset("reports", job["key"], job["state"])
    return "", 204


@app.errorhandler(jobworker.UsageError)
def refuse(error: Exception) -> Any:
    return {"error": str(error)}, 400
