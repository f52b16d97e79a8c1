"""200,000 rows of text that is full of quotes, backslashes and characters beyond ASCII."""

from ._table import one_table

SENTENCE = 'Sie sagte: "Grüße aus C:\\Büro\\東京"\n\t"Ça va?" "Привет!" 😀 '

SHAPE = one_table(
    "Quotes and non-ASCII",
    "title text, body text",
    f"""'"' || md5(i::text) || '"', repeat($${SENTENCE}$$ || i, 1 + mod(i, 9))""",
    transactions=200,
    rows=1000,
)
