"""How an operator is declared, and what follows from its fields: coercion, validation and the JSON form."""
