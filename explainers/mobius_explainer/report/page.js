"use strict";

// In a notebook the page lies in a frame, which has to be told how tall to be.
if (window.frameElement) {
  document.documentElement.classList.add("framed");
  new ResizeObserver(() => {
    window.frameElement.style.height = `${Math.ceil(document.documentElement.offsetHeight) + 1}px`;
  }).observe(document.documentElement);
}
