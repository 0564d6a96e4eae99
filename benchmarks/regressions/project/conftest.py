import pytest
from shop.models import Customer, Order


@pytest.fixture
def orders(db):
    """200 orders of 40 customers."""
    customers = Customer.objects.bulk_create(Customer(name=f"customer {n}") for n in range(40))
    states = ("open", "paid", "sent")
    return Order.objects.bulk_create(
        Order(customer=customers[n % 40], state=states[n % 3], total=n * 37 % 500) for n in range(200)
    )
