"""Plain functions. The dict that each returns is its step's outputs."""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path


def regions() -> dict[str, list[str]]:
    return {"regions": sorted({order["region"] for order in read_orders()})}


def load(region: str) -> dict[str, int]:
    """Loads one region's orders into a scratch database, and sums them there."""
    amounts = [[int(order["amount"])] for order in read_orders() if order["region"] == region]
    Path("scratch").mkdir(exist_ok=True)
    with closing(sqlite3.connect(f"scratch/{region}.db")) as db, db:
        db.executescript("DROP TABLE IF EXISTS orders; CREATE TABLE orders (amount)")
        db.executemany("INSERT INTO orders VALUES (?)", amounts)
        [(orders, amount, refunds)] = db.execute("SELECT count(*), sum(amount), sum(amount < 0) FROM orders")
    return {"orders": orders, "amount": amount, "refunds": refunds}


def total(parts: list[dict[str, int]]) -> dict[str, int]:
    return {name: sum(part[name] for part in parts) for name in ("orders", "amount", "refunds")}


def read_orders() -> list[dict[str, str]]:
    with Path("inbox.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
