// Keys and buttons.
"use strict";

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input:not([type=checkbox]), select")) {
    event.preventDefault();
    search.select();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.id !== "select-page") return;
  for (const box of target.form.querySelectorAll("[name=job]")) box.checked = target.checked;
});

// A double click on "Fire it" must not make two runs.
document.addEventListener("submit", (event) => {
  if (event.target.matches(".ask, .question")) event.submitter.disabled = true;
});

// The back button may bring a page back as it was left, with that button still disabled.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());
