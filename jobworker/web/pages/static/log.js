// Shows a job's log as it is written. The server sends each stream from the log's start, in batches.
"use strict";

const RECONNECT_MS = 2000;
const AFTER_PROBLEM_MS = 30000;
let stream = null;
let shown = null; // The address of the log in the box. A retry changes it.
let reopenAt = 0;

function openLog(box) {
  const [text, status] = box.children;
  let lines = [];
  stream = new EventSource(box.dataset.log);
  const close = (pause) => {
    closeLog();
    reopenAt = Date.now() + pause;
  };
  stream.onerror = () => {
    status.textContent = "Connecting again…";
    close(RECONNECT_MS);
  };
  stream.onmessage = ({ data }) => {
    const batch = JSON.parse(data);
    if (batch.lines.length || (batch.ended && !lines.length)) {
      const wasAtEnd = text.scrollHeight - text.scrollTop - text.clientHeight < 20;
      const added = batch.lines.map((line) => new Text(`${line}\n`));
      if (!lines.length) text.replaceChildren();
      text.append(...added);
      lines = [...lines, ...added];
      for (const line of lines.splice(0, lines.length - batch.keep)) line.remove();
      if (wasAtEnd) text.scrollTop = text.scrollHeight;
    }
    const trouble = batch.problem ?? batch.setback; // After a setback, the server keeps trying.
    status.textContent = trouble ? `The log cannot be read: ${trouble}` : describe(batch);
    status.classList.toggle("warning", Boolean(trouble));
    if (batch.ended || batch.problem) close(batch.ended ? Infinity : AFTER_PROBLEM_MS);
  };
}

function describe({ count, keep, ended, given_up }) {
  const cut = count > keep ? ` These are the last ${keep} of ${count} lines: jobworker logs prints all.` : "";
  if (given_up) return `The run was not seen to end, so its log may go on. Reload to read more.${cut}`;
  if (!count) return ended ? "The service has no log for this run." : "No lines yet.";
  return (ended ? "The end of the log." : "Following…") + cut;
}

function closeLog() {
  stream?.close();
  stream = null;
}

function tendLog() {
  const box = document.getElementById("log");
  if (!box || !isFollowing()) return closeLog();
  if (box.dataset.log !== shown) {
    closeLog();
    for (const part of box.children) part.replaceChildren();
    [shown, reopenAt] = [box.dataset.log, 0];
  }
  if (!stream && Date.now() >= reopenAt) openLog(box);
}

if (document.getElementById("job")) {
  tendLog();
  setInterval(tendLog, 500);
}
