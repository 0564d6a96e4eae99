"""A small data pipeline."""

import io

import numpy as np
import pandas as pd


def sales(rows):
    numbers = np.arange(rows)
    return pd.DataFrame({"shop": numbers % 50, "item": numbers % 997, "price": numbers % 89 * 0.5})


def by_shop(table):
    return table.groupby("shop").price.agg(["sum", "mean", "max"])


def with_names(table):
    names = pd.DataFrame({"item": range(997), "name": [f"item {n}" for n in range(997)]})
    return table.merge(names, on="item")


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))


def crossed(table):
    return table.pivot_table(index="item", columns="shop", values="price", aggfunc="sum")
