FROM python:3.13-slim

WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY jobworker jobworker
RUN pip install --no-cache-dir --constraint requirements.lock . && useradd --create-home jobworker

USER jobworker
WORKDIR /home/jobworker
ENTRYPOINT ["jobworker"]
CMD ["worker"]
