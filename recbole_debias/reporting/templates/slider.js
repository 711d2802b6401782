// Without scripts the slider stays hidden, and the page shows the run's own position.
const budget = document.getElementById("budget");
const ticks = document.querySelectorAll("#slider .ticks span");

function showChosenView() {
  for (const view of document.querySelectorAll("[data-view]")) {
    view.hidden = view.dataset.view !== budget.value;
  }
  budget.setAttribute("aria-valuetext", ticks[budget.value].textContent);
}

budget.addEventListener("input", showChosenView);
showChosenView();
document.getElementById("slider").hidden = false;
