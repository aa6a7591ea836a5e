// JSON as the API has it: an integer keeps all its digits, however many.

export const parseJson = (text) =>
  JSON.parse(text, (_key, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value,
  );
