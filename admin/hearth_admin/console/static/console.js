// Every page works without this. It adds the viewer's time zone, the theme, and conveniences.

const remember = (name, value) => {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
};
remember("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);

const clock = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const thisYear = new Intl.DateTimeFormat(undefined, clock);
const anyYear = new Intl.DateTimeFormat(undefined, { ...clock, year: "numeric" });
const inFull = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });

function showLocalTimes() {
  for (const time of document.querySelectorAll("time:not([title])")) {
    const at = new Date(time.dateTime);
    time.textContent = (at.getFullYear() === new Date().getFullYear() ? thisYear : anyYear).format(at);
    time.title = inFull.format(at);
  }
}

const isChat = document.querySelector(".composer") !== null;
const toTheEnd = () => scrollTo(0, document.documentElement.scrollHeight);
let wasAtTheEnd = true;
showLocalTimes();
if (isChat) toTheEnd();
document.addEventListener("htmx:before:swap", () => {
  wasAtTheEnd = scrollY + innerHeight > document.documentElement.scrollHeight - 80;
});
document.addEventListener("htmx:after:settle", () => {
  showLocalTimes();
  if (isChat && wasAtTheEnd) toTheEnd();
});

// A message leaves the box only once hearth has it, and what was typed meanwhile stays.
if (isChat) {
  const form = document.querySelector(".composer");
  const [box, problem] = [form.elements.text, form.querySelector("[role=alert]")];
  const say = (words) => Object.assign(problem, { textContent: words, hidden: !words });
  let sent = "";
  form.addEventListener("htmx:before:request", () => (sent = box.value));
  form.addEventListener("htmx:error", () => say("hearth could not be reached. Send it again."));
  form.addEventListener("htmx:after:request", (event) => {
    const { response, text } = event.detail.ctx;
    if (response.status !== 200) {
      event.preventDefault();
      const page = new DOMParser().parseFromString(text, "text/html");
      return say(page.querySelector(".composer [role=alert]")?.textContent || "That was not sent. Try again.");
    }
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
    say("");
    toTheEnd();
  });
}
addEventListener("load", () => document.querySelector(".problem")?.focus());

// Arrow keys change a closed list too, and must not leave the page.
let usesPointer = false;
document.addEventListener("pointerdown", () => (usesPointer = true));
document.addEventListener("keydown", (event) => {
  usesPointer = false;
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.target.matches(".composer textarea")) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});
document.addEventListener("change", ({ target }) => {
  if (usesPointer && target.matches(".picker select")) target.form.requestSubmit();
});

document.addEventListener("submit", ({ target }) => {
  target.querySelector("[data-while-sending]")?.removeAttribute("hidden");
});

document.addEventListener("click", ({ target }) => {
  target.closest(".toast button")?.parentElement.remove();
  if (target.closest("#theme")) {
    const root = document.documentElement;
    const now = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    remember("theme", (root.dataset.theme = now === "dark" ? "light" : "dark"));
  }
});
setTimeout(() => document.querySelector(".toast.good")?.remove(), 8000);
