from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Order",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("email", models.TextField(unique=True)),
                ("amount", models.IntegerField()),
            ],
        ),
        migrations.RunSQL("UPDATE shop_order SET amount = 0 WHERE amount < 0"),
    ]
