"""All of Muster's SQL: the tables, their migrations, the writer and the change log."""
