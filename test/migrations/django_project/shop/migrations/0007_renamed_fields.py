from django.db import migrations


class Migration(migrations.Migration):
    dependencies = (("shop", "0006_rounded_prices"),)
    operations = (
        migrations.RenameField("Customer", "name", "full_name"),
        migrations.RemoveField("Customer", "fax"),
        migrations.RenameField("Order", "tags", "labels"),
    )
