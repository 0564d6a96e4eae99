import pytest
from shop.models import Author, Book

pytestmark = [pytest.mark.pmu, pytest.mark.django_db]


@pytest.fixture
def author():
    authors = Author.objects.bulk_create(Author(name=f"author {n}") for n in range(10))
    Book.objects.bulk_create(Book(title=f"book {n}", price=n, author=authors[n % 10]) for n in range(40))
    return authors[0]


def test_page(client, author):
    assert client.get("/books").content.count(b"<li>") == 40


def test_totals(client, author):
    assert client.get("/totals").json()[author.name] == 60


def test_valid_form(client, author):
    assert "id" in client.post("/add", {"title": "new", "price": 3, "author": author.id}).json()


def test_invalid_form(client):
    assert "price" in client.post("/add", {"title": "new", "price": "dear"}).json()
