CREATE TABLE links(source TEXT, target TEXT, weight INTEGER, PRIMARY KEY(source, target)) WITHOUT ROWID;
WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
INSERT INTO links SELECT 'page' || (i * 37 % 4999), 'page' || (i * i % 5003), i % 11 FROM n WHERE true
ON CONFLICT DO UPDATE SET weight = weight + excluded.weight;
WITH RECURSIVE reach(page) AS (VALUES('page1') UNION SELECT target FROM links JOIN reach ON source = page)
SELECT count(*) FROM reach;
SELECT max(rank) FROM (SELECT rank() OVER (PARTITION BY target ORDER BY weight DESC) AS rank FROM links);
SELECT count(*) FROM links a WHERE EXISTS (SELECT 1 FROM links b WHERE b.source = a.target AND b.weight > a.weight + 8);
SELECT length(group_concat(replace(target, 'page', ''))) FROM links GROUP BY source HAVING min(weight) < 2;
