"""Amounts in words."""

from decimal import Decimal


def quantity(amount: Decimal | float, unit: str, *, singular: str = "") -> str:
    if unit == "usd":
        return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.6f}".rstrip("0").ljust(5, "0")
    return f"{amount:,.0f} {(singular or unit.removesuffix('s')) if amount == 1 else unit}"
