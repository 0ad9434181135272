INSERT INTO shop_customer (created_at, name, email)
  SELECT now(), 'Customer ' || n, n || '@example.com' FROM generate_series(1, 10000) n;
INSERT INTO shop_product (created_at, name, price, stock)
  SELECT now(), 'Product ' || n, n, 1000 FROM generate_series(1, 500) n;
INSERT INTO shop_order (created_at, customer_id, status)
  SELECT now(), 1 + n % 10000, 'paid' FROM generate_series(1, 100000) n;
INSERT INTO shop_line (created_at, order_id, product_id, quantity)
  SELECT now(), 1 + n / 8, 1 + n % 500, 1 FROM generate_series(0, 7999) n;
ANALYZE;
