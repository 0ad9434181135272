CREATE TABLE products (id int PRIMARY KEY, name text);
INSERT INTO products SELECT id, 'product ' || id FROM generate_series(1, 8) id;
CREATE TABLE cart_items AS SELECT cart, id AS product FROM generate_series(1, 10) cart, products;
