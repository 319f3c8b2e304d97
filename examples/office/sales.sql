-- Three years of an office supplier's sales, up to today. Try it:
--   sqlite3 :memory: '.read sales.sql' 'SELECT month, sum(revenue) FROM sales GROUP BY month'

CREATE TABLE products (product TEXT, price INTEGER, monthly_units INTEGER, usual_complaint TEXT);
INSERT INTO products VALUES
    ('desk lamp', 45, 420, 'changed mind'),
    ('office chair', 220, 150, 'damaged in transit'),
    ('standing desk', 480, 60, 'damaged in transit'),
    ('monitor arm', 85, 210, 'changed mind');

CREATE TABLE regions (region TEXT, size REAL);
INSERT INTO regions VALUES ('north', 1.0), ('south', 0.8), ('east', 1.3), ('west', 0.6);

CREATE TABLE seasons (month_of_year INTEGER, demand REAL);
INSERT INTO seasons VALUES
    (1, 0.95), (2, 0.85), (3, 1.0), (4, 1.0), (5, 0.95), (6, 0.9),
    (7, 0.9), (8, 1.1), (9, 1.3), (10, 1.05), (11, 1.15), (12, 1.1);

CREATE TABLE sales AS
WITH RECURSIVE
    months (ago, day) AS (
        SELECT 0, date('now', 'localtime', 'start of month')
        UNION ALL
        SELECT ago + 1, date(day, '-1 month') FROM months WHERE ago < 36
    ),
    sold AS (
        SELECT *,
            CAST(
                monthly_units * size * demand
                * (1 + 0.06 * (strftime('%Y', day) - 2020))
                * iif(ago = 0, strftime('%d', 'now', 'localtime') / 31.0, 1)
                AS INTEGER
            ) AS units,
            -- Last month a batch of lamps was faulty. The notes say why.
            ago = 1 AND product = 'desk lamp' AS faulty
        FROM months, products, regions
        JOIN seasons ON month_of_year = CAST(strftime('%m', day) AS INTEGER)
    )
SELECT
    strftime('%Y-%m', day) AS month,
    region,
    product,
    units,
    units * price AS revenue,
    CAST(units * iif(faulty, 0.14, 0.02) AS INTEGER) AS returned,
    iif(faulty, 'flickering', usual_complaint) AS complaint
FROM sold;
