// The token, and whose it is.

import { Shared } from "./dom.js";

const KEY = "trimtab-token";
/** @type {Api.Role[]} */
const ROLES = ["view", "author", "operate", "admin"];

/** @type {Shared<{secret: string | null, refused?: boolean}>} */
export const session = new Shared({
  secret: sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
});

export const holder = new Shared(/** @type {Api.Token | null} */ (null));

/** @param {string} secret @param {boolean} remember Keeps it beyond this tab. */
export function logIn(secret, remember) {
  (remember ? localStorage : sessionStorage).setItem(KEY, secret);
  holder.set(null);
  session.set({ secret });
}

/** @param {boolean} refused */
export function logOut(refused) {
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.getItem(KEY) === session.value.secret) storage.removeItem(KEY);
  }
  holder.set(null);
  session.set({ secret: null, refused });
}

/** Decides only what is offered: the controller checks every call. @param {Api.Role} role */
export const may = (role) =>
  holder.value !== null && ROLES.indexOf(holder.value.role) >= ROLES.indexOf(role);
