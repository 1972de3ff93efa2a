// What every page loads. Each page and form also works without it, from the server's HTML.

import "./controls.js";
import "./forms.js";
import { isLive } from "./live.js";

const YEAR_SECONDS = 365 * 24 * 60 * 60;

// The server draws times in the browser's zone. A live page drawn before it knew is drawn again.
function reportTimeZone() {
  const path = document.documentElement.dataset.base || "/";
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `ql3_zone=${encodeURIComponent(zone)}`;
  const isStored = () => document.cookie.split("; ").includes(cookie);
  const wasStored = isStored();
  document.cookie = `${cookie}; path=${path}; max-age=${YEAR_SECONDS}; samesite=lax`;
  if (!wasStored && isStored() && isLive()) location.reload();
}

reportTimeZone();
document.querySelector("form[data-auto]")?.requestSubmit();
