CREATE TABLE facts (id serial PRIMARY KEY, chat text NOT NULL, fact text NOT NULL, value text NOT NULL);
