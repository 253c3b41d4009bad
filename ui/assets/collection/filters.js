// The controls that change the query for the whole page.

import { el } from "../shared/dom.js";
import { callServer, describeError } from "../shared/rpc.js";
import { createAction, createChoice, createField, formatNumber, toOptions } from "./fields.js";

const COUNTING = [
  ["unique", "Unique posts"],
  ["all", "All posts"],
];
const SORTING = [
  ["", "Most evaluated"],
  ["negative", "Most criticised"],
  ["positive", "Most praised"],
];
const DATE_ORDERS = [
  ["", "Choose…"],
  ["day_first", "1 February"],
  ["month_first", "January 2"],
];
const MIN_SEARCHABLE_VALUES = 20;

/** `filters` with `value` of `column` added or removed. Values of one column are alternatives. */
function setFilterValue(filters, column, value, isIncluded) {
  const values = (filters.find((filter) => filter.column === column)?.values ?? []).filter(
    (item) => item !== value,
  );
  if (isIncluded) values.push(value);
  const others = filters.filter((filter) => filter.column !== column);
  return values.length ? [...others, { column, values }] : others;
}

/** Fill `container` with the controls that pick one value of `column`. */
function showValuePicker(container, token, column, onPick) {
  const select = el("select", { "aria-label": "Value", onchange: () => onPick(select.value) });
  const search = el("input", { type: "search", "aria-label": "Search values", oninput: () => loadValues() });
  const searchField = createField("Search values", search);
  searchField.hidden = true;
  const loadValues = async () => {
    const text = search.value;
    try {
      const { values } = await callServer("collection_list_values", { token, column, search: text });
      if (text !== search.value) return;
      const options = values.map(([value, count]) => new Option(`${value} (${formatNumber(count)})`, value));
      select.replaceChildren(new Option(options.length ? "Choose…" : "No match", ""), ...options);
      searchField.hidden = !text && options.length < MIN_SEARCHABLE_VALUES;
    } catch (error) {
      select.replaceChildren(new Option(describeError(error), ""));
    }
  };
  container.replaceChildren(searchField, createField("Value", select));
  loadValues();
}

/** `changeQuery` receives the fields of the query that a control changes. */
export function renderFilters({ token, query }, status, summary, changeQuery) {
  const filters = query.filters ?? [];
  const changeFilter = (column, value, isIncluded) =>
    changeQuery({ filters: setFilterValue(filters, column, value, isIncluded) });
  const picker = el("div", { class: "co-contents" });
  const chooseColumn = (column) =>
    column
      ? showValuePicker(picker, token, column, (value) => changeFilter(column, value, true))
      : picker.replaceChildren();
  const createDateField = (label, key) => {
    const input = el("input", {
      type: "date",
      "aria-label": label,
      value: query[key],
      min: "1900-01-01",
      max: "9999-12-31",
    });
    // Typing a year passes through dates before `min`, which are not applied.
    input.addEventListener(
      "change",
      () => input.validity.valid && changeQuery({ [key]: input.value || null }),
    );
    return createField(label, input);
  };
  const chips = filters.flatMap(({ column, values }) =>
    values.map((value) =>
      createAction(`${column}: ${value} ✕`, () => changeFilter(column, value, false), {
        class: "co-chip",
        title: "Remove this filter",
      }),
    ),
  );
  const columns = toOptions(summary.columns);
  const hasColumns = columns.length > 0;
  const needsDateOrder = summary.is_date_order_ambiguous;
  return el(
    "div",
    { class: "co-row" },
    hasColumns &&
      createChoice("Compare by", [["", "Nothing"], ...columns], summary.by, (by) => changeQuery({ by })),
    hasColumns && [createChoice("Filter by", [["", "Choose…"], ...columns], "", chooseColumn), picker],
    needsDateOrder &&
      createChoice("01/02 means", DATE_ORDERS, query.date_order ?? "", (order) =>
        changeQuery({ date_order: order || null }),
      ),
    status.date_column &&
      (!needsDateOrder || query.date_order) && [
        createDateField("From", "first_date"),
        createDateField("To", "last_date"),
      ],
    createChoice("Order", SORTING, query.sort_by ?? "", (sortBy) => changeQuery({ sort_by: sortBy || null })),
    createChoice("Count", COUNTING, query.unique === false ? "all" : "unique", (kind) =>
      changeQuery({ unique: kind === "unique" }),
    ),
    chips.length > 0 && el("div", { class: "co-chips" }, chips),
  );
}
