// Copying, live progress and shortcuts. Every page and form also works without this file.

const FIRST_PAUSE = 700;
const LONGEST_PAUSE = 15000;
const address = document.body.dataset.address;

// A page that answers a form takes its own address, so that reloading does not send the form again.
if (address) history.replaceState(null, "", address);

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  const text = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(text.textContent);
  } catch {
    getSelection().selectAllChildren(text);
    return;
  }
  button.classList.add("copied");
  document.getElementById("spoken").textContent = "Copied";
  setTimeout(() => button.classList.remove("copied"), 1200);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.closest("input, select, textarea")) {
    event.preventDefault();
    search.select();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
});

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

// While anything is marked data-busy, the parts marked data-live are fetched again.
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
const inUse = (part) =>
  part.querySelector(":popover-open, form[aria-busy], input:focus, [aria-invalid]") ||
  [...part.querySelectorAll("input")].some((input) => input.value !== input.defaultValue) ||
  (!getSelection().isCollapsed && getSelection().containsNode(part, true));

function swap(part, fresh) {
  const focused = [...part.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  part.replaceWith(fresh);
  fresh.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  const reply = await fetch(address, { redirect: "manual" });
  if (reply.status >= 500) return false;
  if (!reply.ok) return location.replace(address);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  let changed = false;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next && !next.isEqualNode(part) && !inUse(part)) {
      swap(part, next);
      changed = true;
    }
  }
  return changed;
}

async function follow(pause) {
  if (!address || !document.querySelector("[data-live] [data-busy]")) return;
  await new Promise((resume) => setTimeout(resume, pause));
  const changed = !document.hidden && (await refresh().catch(() => false));
  follow(changed ? Math.max(FIRST_PAUSE, pause / 2) : Math.min(LONGEST_PAUSE, pause * 1.2));
}

follow(FIRST_PAUSE);
