from django import forms
from django.db.models import Sum
from django.http import JsonResponse
from django.shortcuts import render
from django.urls import path

from shop.models import Author, Book


class BookForm(forms.ModelForm):
    class Meta:
        model = Book
        fields = ("title", "price", "author")


def books(request):
    return render(request, "books.html", {"books": Book.objects.select_related("author")})


def totals(request):
    return JsonResponse(dict(Author.objects.values_list("name").annotate(Sum("book__price"))))


def add(request):
    form = BookForm(request.POST)
    return JsonResponse({"id": form.save().id} if form.is_valid() else form.errors)


urlpatterns = [path("books", books), path("totals", totals), path("add", add)]
