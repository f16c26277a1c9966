// Shows who else has this thread open, and tells them when this operator is typing.
// Only the kind of thing that is being typed is sent, and never its text.
const REPEAT_MS = 3000;
const LINGER_MS = 1500; // a colleague's page that reloads or reconnects has not left
const NAMES_SHOWN = 3;

const DOING = {
  reply: "typing a reply",
  draft: "editing a draft",
  tell: "typing an instruction",
  note: "typing a note",
  other: "typing",
  "": "also viewing",
};

const line = document.getElementById("presence");

function sentence(people, typing) {
  // The marks keep a right-to-left name from reordering the words around it.
  const isolated = (name) => (/[\u0590-\u08ff\u202a-\u202e]/.test(name) ? `\u2068${name}\u2069` : name);
  const names = people.filter((one) => one.typing === typing).map((one) => isolated(one.name));
  if (!names.length) return "";
  const verb = names.length > 1 ? "are" : "is";
  if (names.length > NAMES_SHOWN) names.push(`${names.splice(NAMES_SHOWN - 1).length} others`);
  return `${new Intl.ListFormat("en-GB").format(names)} ${verb} ${DOING[typing]}.`;
}

let shown = [];
let lingering;

function paint(people) {
  shown = people;
  const text = Object.keys(DOING).map((typing) => sentence(people, typing)).filter(Boolean).join(" ");
  // Only on a change, or a screen reader would say it again.
  if (text !== line.textContent) line.textContent = line.title = text;
  line.classList.toggle("answering", people.some(({ typing }) => ["reply", "draft"].includes(typing)));
}

function show(people) {
  clearTimeout(lingering);
  if (people.length < shown.length) lingering = setTimeout(paint, LINGER_MS, people);
  else paint(people);
}

function activityIn(box) {
  if (!box?.matches("textarea") || !box.value) return "";
  if (box.form?.id === "composer") return box.form.elements.mode.value || "other";
  return box.name === "body" ? "draft" : "other";
}

export function sharePresence(socket) {
  if (!line) return;
  let sent = { activity: "", at: 0 };
  function tell(activity) {
    const isRepeat = activity === sent.activity && performance.now() - sent.at < REPEAT_MS;
    if (isRepeat || !socket.connected) return;
    sent = { activity, at: performance.now() };
    socket.emit("typing", activity);
  }
  document.addEventListener("input", ({ target }) => {
    if (target.matches("textarea")) tell(activityIn(target));
    else if (target.name === "mode") tell(activityIn(target.form.elements.body));
  });
  socket.on("presence", ({ people }) => show(people));
  socket.on("disconnect", () => {
    sent = { activity: "", at: 0 };
    show([]);
  });
}
