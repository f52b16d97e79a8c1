from django.db import migrations


class Migration(migrations.Migration):
    dependencies = (("shop", "0007_renamed_fields"),)
    operations = (
        migrations.RenameModel("Customer", "Client"),
        migrations.RenameField("Order", "customer", "client"),
    )
