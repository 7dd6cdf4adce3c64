from django.db import models


class Order(models.Model):
    email = models.TextField(unique=True)
    total = models.IntegerField()
