CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, price REAL, note TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
INSERT INTO orders SELECT i, i * 7919 % 50021, i * 31 % 1000 / 7.0, printf('order %x of %d', i * 2654435761 % 1000003, i % 97) FROM n;
CREATE INDEX by_customer ON orders(customer);
CREATE INDEX by_note ON orders(note);
SELECT customer, sum(price), count(*) FROM orders GROUP BY customer ORDER BY 2 DESC LIMIT 10;
SELECT count(*) FROM orders a JOIN orders b ON a.customer = b.id WHERE b.note LIKE '%a%f%';
UPDATE orders SET price = price * 1.1, note = upper(note) WHERE customer % 3 = 0;
SELECT count(DISTINCT substr(note, 7, 4)), avg(price) FROM orders;
DELETE FROM orders WHERE id % 5 = 0;
