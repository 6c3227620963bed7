import { checkbox, field, typed } from "../dialog.js";
import { box, el, useLayoutEffect } from "../dom.js";
import { alarm } from "../parts.js";
import { logIn } from "../session.js";

/** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
function onSubmit(event) {
  event.preventDefault();
  const form = new FormData(event.currentTarget);
  const secret = typed(form, "token");
  if (secret) logIn(secret, form.has("remember"));
}

/** @param {{refused?: boolean}} props */
export function Login({ refused }) {
  useLayoutEffect(() => {
    document.title = "Log in · Trimtab";
    document.querySelector("input")?.focus();
  }, []);
  return box(
    "main.login",
    el(
      "form.card",
      { onSubmit },
      box("h1.brand", el("img", { src: "dashboard/icon.svg", alt: "" }), "Trimtab"),
      refused && alarm("The controller refused that token: it is wrong, or was revoked."),
      field("Token", "input", { name: "token", type: "password", required: true }),
      checkbox("Stay logged in on this browser", "remember"),
      box("button.primary", "Log in"),
      box(
        "p.muted",
        "Ask an admin for a token. The first one is in the file ",
        box("code", "admin-token"),
        " in the controller's data folder.",
      ),
    ),
  );
}
