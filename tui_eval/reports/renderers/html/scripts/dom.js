"use strict";
// DOM helpers. No script parses a string as HTML, and the Content Security Policy enforces that.

function createElement(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) element.append(child);
  return element;
}

function getElement(id) {
  return document.getElementById(id);
}

function findAll(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

function formatCount(count, singular, plural) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

function setCurrent(element, isCurrent) {
  element.setAttribute("aria-current", isCurrent);
}
