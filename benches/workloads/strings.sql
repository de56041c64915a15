CREATE TABLE notes(id INTEGER PRIMARY KEY, body TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
INSERT INTO notes SELECT i, printf('note %x about order %d', i * 2654435761 % 1000003, i % 97) FROM n;
WITH RECURSIVE pass(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM pass WHERE i < 160)
SELECT count(*), sum(length(replace(upper(body), 'ORDER', i))) FROM pass, notes WHERE lower(body) LIKE '%a%' || i % 10 || '%';
