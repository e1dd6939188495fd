FROM python:3.13-slim

RUN useradd --create-home --uid 10001 jobworker

WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY jobworker jobworker
RUN pip install --no-cache-dir --constraint requirements.lock .

# By number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/jobworker
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["jobworker"]
CMD ["worker"]
