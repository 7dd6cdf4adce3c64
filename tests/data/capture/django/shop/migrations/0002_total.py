from django.db import migrations


def lower_emails(apps, _):
    for order in apps.get_model("shop", "Order").objects.filter(email__contains="X"):
        order.email = order.email.lower()
        order.save()


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [
        migrations.RenameField("Order", "amount", "total"),
        migrations.RunPython(lower_emails),
    ]
