from django.test import TestCase

from shop.models import Order


class OrderTests(TestCase):
    def test_an_order_is_placed_and_found(self):
        for total in (4711, 4712):
            Order.objects.create(email=f"ada{total}@example.com", total=total)
        self.assertEqual(Order.objects.get(email="ada4711@example.com").total, 4711)
